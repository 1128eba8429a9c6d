site_name: surefit
site_dir: out/site
strict: true
use_directory_urls: false # so that the built pages also open from a folder
exclude_docs: tools/
hooks: [docs/tools/hooks.py]

# This theme ships its fonts and scripts, but for highlight.js, which it would load from a CDN.
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
markdown_extensions:
  - codehilite: { noclasses: true, guess_lang: false }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - How to:
      - how-to/invoices.md
      - how-to/long-contract.md
      - how-to/service.md
      - how-to/gateway.md
      - how-to/existing-agent.md
      - how-to/own-model.md
      - how-to/learning-loop.md
      - how-to/bill.md
  - Values:
      - reference/contracts.md
      - reference/quoted.md
      - reference/lint.md
      - reference/reader.md
  - Calls:
      - reference/calls.md
      - reference/retries.md
      - reference/large.md
      - reference/long-inputs.md
      - reference/every-row.md
      - reference/agents.md
      - reference/gateway.md
  - Models:
      - reference/providers.md
      - reference/dialects.md
      - reference/local.md
  - Many rows:
      - reference/jobs.md
      - reference/batch.md
      - reference/files.md
      - reference/documents.md
      - reference/pdfs.md
      - reference/office.md
      - reference/batch-apis.md
      - reference/scale.md
      - reference/ledger.md
  - Fewer errors:
      - reference/review.md
      - reference/page.md
      - reference/report.md
      - reference/labels.md
      - reference/compare.md
      - reference/second-opinion.md
      - reference/confidence.md
      - reference/learning.md
      - reference/encoder.md
      - reference/regression.md
  - Look up:
      - reference/cli.md
      - reference/api.md
      - reference/public.md
      - reference/glossary.md
  - The project:
      - benchmarks.md
      - architecture.md
      - contributing.md
