"""The report's phrases in Chinese, by their English."""

CHINESE = {
    # Outcomes
    "Run {}: {}": "第 {} 次运行：{}",
    "Runs": "运行记录",
    ">run": ">运行",
    "task": "任务",
    "started": "开始时间",
    "single calls": "单次调用",
    "Outcomes": "结果",
    "First pass": "首次通过",
    "first pass": "首次通过",
    "first pass, as it came": "首次通过，未经修复",
    "  with a repair": "  其中经过修复",
    "repaired": "经过修复",
    "{:,} after a local repair": "{:,} 行经过本地修复",
    "Rescued": "重试挽回",
    "rescued": "重试挽回",
    "valid after a retry": "重试后合格",
    "Fallback": "兜底",
    "fallback": "兜底",
    "reviewed": "已复核",
    "corrected earlier, so not asked": "已有更正，未询问模型",
    "These are the model's own answers. The output has a correction in {}.": (
        "以上是模型自己的回答。输出中有 {}采用了人工更正。"
    ),
    "Of the fallbacks, a comparison queued {}. The model itself fell back in {}.": (
        "兜底的行中，有 {}是模型对比时送去复核的。模型自身兜底的有 {}。"
    ),
    "pending": "未完成",
    "cancelled or failed": "已取消或出错",
    "The shares count only the rows that the model was asked about and that have an outcome.": (
        "占比只计入询问过模型且已有结果的行。"
    ),
    ">rows": ">行数",
    ">share": ">占比",
    ">95% interval": ">95% 区间",
    ">of {:,} calls a day": ">每天 {:,} 次调用中",
    "{} in {:,}": "每 {1:,} 次中 {0}",
    "{} to {}": "{} 至 {}",
    "{:,} ({:,} to {:,})": "{:,}（{:,} 至 {:,}）",
    # Accuracy
    "Accuracy": "准确率",
    "Wrong values": "错误率",
    "Not measured": "尚未测量",
    "valid is not right": "合格不等于正确",
    "{}, from {:,} checked": "{}，已核对 {:,} 行",
    "Accuracy is not measured: a valid value may still be wrong. To measure it, review the rows that "
    "`surefit review sample 100` picks, or run with --expected COLUMN.": (
        "准确率尚未测量：合格的值也可能是错的。要测量它，请复核 `surefit review sample 100` 抽出的行，"
        "或在运行时加上 --expected 列名。"
    ),
    "measured by": "测量方式",
    "a random sample of accepted rows": "随机抽查已通过的行",
    "expected values": "对照标准答案",
    ">checked": ">已核对",
    ">wrong": ">错误",
    "  their list items": "  其中的列表项",
    "wrong by expected values": "与期望值不符",
    "Dismissed, or otherwise without a verdict: {} of the sample.": "样本中有 {}被搁置，或因其他原因没有结论。",
    "A drawn row with no verdict may be right or wrong, so it widens the interval.": (
        "抽中而没有结论的行可能对也可能错，因此区间会变宽。"
    ),
    "The sample leaves out {} that a correction kept from the model.": "样本不包括因已有更正而未询问模型的 {}。",
    "Corrected rows that were not asked could go either way, so they widen these intervals.": (
        "已有更正而未询问模型的行，结果可能好也可能坏，因此区间更宽。"
    ),
    "The sample says nothing of {} that came after it.": "抽样之后新增的 {}不在样本所代表的范围内。",
    "Not read": "未读取的内容",
    "row": "行",
    "part": "内容",
    "The model was not shown these parts of {}. The JSON report has them all.": (
        "有 {}的这些内容没有交给模型。完整列表见 JSON 报告。"
    ),
    "The queue still holds {} of the sample.": "抽查样本中还有 {}等待复核。",
    # Calibration
    "Calibration: errors against accepted rows": "校准：错误率与通过率的权衡",
    "threshold": "阈值",
    ">accepted": ">通过",
    ">at most": ">上限",
    "{:.4f} (in force)": "{:.4f}（当前使用）",
    "wrong, by the share of rows accepted": "错误率（横轴为通过率）",
    "at most, with 95% confidence": "95% 置信上限",
    "allowed": "允许的错误率",
    "On {:,} labelled rows. With 95% confidence, at most {} of the accepted rows are wrong, on inputs like those.": (
        "基于 {:,} 行标注数据。对于同类输入，有 95% 的把握保证通过的行中错误不超过 {}。"
    ),
    "Audits contradict the calibration: {:,} of {:,} accepted rows were wrong, and it allows {}.": (
        "抽查结果与校准不符：{1:,} 行已通过的记录中有 {0:,} 行错误，而校准只允许 {2}。"
    ),
    "Do not rely on its bound. The inputs may have drifted: calibrate again, on recent rows.": (
        "请不要依赖这个上限。输入可能已经变化，请用最近的数据重新校准。"
    ),
    # Comparing
    "Beside run {}": "与第 {} 次运行对比",
    ">run {}": ">第 {} 次",
    ">change (95% interval)": ">变化（95% 区间）",
    "{:+.1f} points ({:+.1f} to {:+.1f})": "{:+.1f} 个百分点（{:+.1f} 至 {:+.1f}）",
    "within chance": "差异不显著",
    "beyond chance": "差异显著",
    "rows": "行数",
    "wrong in audits": "抽查错误率",
    "tokens a row": "每行 token 数",
    "cost a row": "每行费用",
    "requests paid for": "付费的请求",
    "requests reused": "复用的请求",
    "spent on retries": "重试开销",
    "median latency": "延迟中位数",
    "Same prompt, contract, model, settings and input.": "提示词、契约、模型、设置和输入都相同。",
    "Differs in the {}: {}": "{}不同：{}",
    "prompt": "提示词",
    "contract": "契约",
    "model": "模型",
    "settings": "设置",
    "input": "输入",
    "{}: its parameters or code": "{} 的参数或代码",
    "the code of a tool": "某个工具的代码",
    "the code of a check": "某项检查的代码",
    "{}added {}": "{}新增 {}",
    "{}removed {}": "{}删除 {}",
    "{}in another order": "{}顺序不同",
    "and {} more": "另有 {} 处",
    "{:,} new or changed, and {:,} gone": "新增或改动 {:,} 条，去掉 {:,} 条",
    "{:,} rows → {:,}": "{:,} 行 → {:,} 行",
    # Problems
    "Problems, in any attempt": "各次尝试中出现的问题",
    "reason": "原因",
    "field": "字段",
    ">not rescued": ">未挽回",
    "for example": "示例",
    "These are the commonest {}; the JSON report has more.": "这里只列出最常见的 {} 种，其余见 JSON 报告。",
    "Why rows fell back": "兜底原因",
    "Repairs": "本地修复",
    "kind": "类型",
    "Nearly always null": "几乎总是为空的字段",
    ">null": ">为空",
    # Reasons
    "empty": "内容为空",
    "no_json": "未给出答案",
    "truncated": "回复被截断",
    "ambiguous": "多个答案",
    "syntax": "格式混乱",
    "schema": "取值不合要求",
    "too_large": "回复过长",
    "check": "违反规则",
    "ungrounded": "原文中没有",
    "abstained": "未找到答案",
    "refused": "拒绝回答",
    "input_too_long": "原文过长",
    "max_steps": "步数用尽",
    "deadline": "超时",
    "uncertain": "把握不足",
    "incomplete": "列表不完整",
    "changed": "更正后内容有变",
    "unreadable": "文件无法读取",
    # Requests
    "Models": "模型",
    ">rows answered": ">答出的行数",
    ">requests": ">请求数",
    ">tokens": ">token 数",
    ">cost": ">费用",
    "Modes": "模式",
    "mode": "模式",
    ">faulty": ">不合格",
    ">rejected": ">被拒绝",
    ">outages": ">服务故障",
    "Tokens and cost": "token 与费用",
    ">paid by this run": ">本次付费",
    ">reused": ">复用",
    ">all": ">合计",
    ">of which retries": ">其中重试",
    "requests": "请求数",
    "input tokens": "输入 token",
    "output tokens": "输出 token",
    "cost": "费用",
    "Spent on retries": "重试开销",
    "requests: {:,}": "{:,} 次请求",
    "At {:,} calls a day: {} a day.": "按每天 {:,} 次调用计，每天 {}。",
    "Only some of these requests have a price, so the cost is at least {}.": "只有部分请求有价格，因此费用至少为 {}。",
    "Not counted here: {} that fell back, where the output has a correction.": "另有 {}兜底后已更正，未计入此表。",
    "No price is known for these requests.": "这些请求的价格未知。",
    "The model gave no token counts.": "模型没有提供 token 数。",
    "The provider's cache held {:,} of this run's input tokens ({}).": (
        "本次有 {:,} 个输入 token 命中服务商的缓存（{}）。"
    ),
    "Caching and batch prices saved this run {}.": "缓存和批量价格为本次运行节省了 {}。",
    "Writing to the cache cost this run {} more than it saved.": "写入缓存的费用比节省的多 {}。",
    "Latency of a row, retries included": "每行的延迟（含重试）",
    "Rows by latency": "按延迟统计的行数",
    ">median": ">中位数",
    ">90% within": ">90% 不超过",
    ">99% within": ">99% 不超过",
    ">slowest": ">最慢",
    # Advice
    "Advice": "建议",
    "Nothing in these figures calls for a change.": "从这些数据看，没有需要调整的地方。",
    "The run is still going, with {} left.": "运行仍在进行，还剩 {}。",
    "These figures are of the rows so far. Let it finish.": "以上只是目前的数据，请等它结束。",
    "The run stopped with {} left: {}": "运行已停止，还剩 {}：{}",
    "Mend that first: the same command would stop in the same way.": "请先解决这个问题，否则重新运行还会同样停止。",
    "The service failed, and left {} with no outcome.": "服务出现故障，有 {}没有结果。",
    "Check the server's address and its status. Once it answers, run the same command again.": (
        "请检查服务器的地址和状态，恢复后再运行同一条命令。"
    ),
    "No outcome was reached for {}: the caller left, or got an error.": "有 {}没有结果：调用方已离开，或收到了错误。",
    "Check the server's address and its status.": "请检查服务器的地址和状态。",
    "See the caller's log.": "请查看调用方的日志。",
    "Not counted here: {} of that day in other runs, such as {}. --runs lists all.": (
        "当天另有 {}属于其他运行，未计入本报告，如 {}。--runs 可列出全部。"
    ),
    "{} had no outcome yet.": "有 {}还没有结果。",
    "Run the same command again.": "再运行一次同样的命令即可继续。",
    "{} had a reply cut short, which took further requests.": "{}的回复被截断，因而多用了请求。",
    "Raise the token limit: --max-tokens {}.": "请提高 token 上限：--max-tokens {}。",
    "Raise --max-tokens above {}, if the model allows that.": "如果模型允许，请把 --max-tokens 提高到 {} 以上。",
    "{} If the model repeats itself until it is cut, try a stronger one.": (
        "{}如果模型一直重复直到被截断，请换更强的模型。"
    ),
    "Even {:,} tokens were too few. Ask for less at a time, as with --split, or use another model.": (
        "{:,} 个 token 仍然不够。请减少每次要求的内容（例如用 --split），或者换一个模型。"
    ),
    "{:,} of {:,} replies in the {} mode were faulty.": "{2} 模式的 {1:,} 条回复中，有 {0:,} 条不合格。",
    "Use a stronger mode: leave out --mode, and the strongest that the model has is taken.": (
        "请使用更强的模式：去掉 --mode，就会自动选用模型支持的最强模式。"
    ),
    "Use a stronger mode: choose a model or server that enforces this schema, as {} did not.": (
        "请使用更强的模式：{} 没有强制遵守这个 schema，请换一个能做到的模型或服务器。"
    ),
    "{} got prose or broken JSON, so the server did not enforce the schema.": (
        "有 {}得到的是普通文字或残缺的 JSON，说明服务器没有强制遵守 schema。"
    ),
    "Try another --mode, show the answer's shape with --examples, or use another model or server.": (
        "请换一种 --mode，用 --examples 给出答案的样子，或者换一个模型或服务器。"
    ),
    "The value": "整个答案",
    "{} failed a check in {}.": "{} 在 {}中没有通过检查。",
    "State the rule in the instructions, so that it needs no retry.": "把这条规则写进提示词，就不必重试了。",
    "{} did not stand in the input in {}.": "{} 的值有 {}在原文中找不到。",
    "Say in its description to copy the input's words, or unmark it if it has to be reworded.": (
        "请在字段描述中要求照抄原文；如果必须改写，就取消它的引用标记。"
    ),
    "The model added the key {} in {}.": "模型在 {1}中多写了字段 {0}。",
    "Declare it if you want it. If it is the model's name for one of your fields, rename that field.": (
        "如果需要它，请加以声明；如果这是模型对某个字段的叫法，请给那个字段改名。"
    ),
    "The answer had the wrong shape in {}.": "有 {}的答案结构不对。",
    "Show one with --examples.": "请用 --examples 给出示例。",
    "{} missed the contract in {}.": "{} 在 {}中不符合契约。",
    "Add an example, or loosen the constraint if the model is right.": "请添加示例；如果模型是对的，就放宽约束。",
    "Describe this field: its meaning, its unit and an example.": "请为这个字段写上描述：含义、单位和示例。",
    "{} lies {} levels deep and failed in {}.": "{} 嵌套了 {} 层，在 {}中出错。",
    "Flatten this nesting: move the fields of {} up.": "请减少嵌套：把 {} 的字段移到上一层。",
    "{} {}.": "有 {}{}。",
    "did not fit the model's context": "超出了模型的上下文长度",
    "Read them in parts with --split, or add a model with a longer context.": (
        "请用 --split 分段读取，或者添加上下文更长的模型。"
    ),
    "met a refusal or a content filter": "被拒绝回答或被内容过滤",
    "Read those inputs; a retry would meet the same.": "请查看这些输入，重试也会得到同样的结果。",
    "held no answer, by the model's word": "被模型认为没有答案",
    "If they do hold one, add an example like them. If only part is missing, let that field be null.": (
        "如果其实有答案，请添加类似的示例；如果只缺一部分，请允许那个字段为空。"
    ),
    "ran out of steps": "用尽了步数",
    "Raise max_steps, or give the agent a tool that does more in one.": (
        "请提高 max_steps，或者提供一步能做更多事的工具。"
    ),
    "passed the deadline": "超过了时限",
    "Allow more time, or use a faster model.": "请放宽时限，或者换更快的模型。",
    "had a file that could not be read": "的文件无法读取",
    "The failures file gives each one's cause.": "各自的原因见失败记录文件。",
    "got an empty reply": "得到了空回复",
    "The inputs were not empty. Try another --mode or model, and see the server's log.": (
        "这些输入并不为空。请换一种 --mode 或模型，并查看服务器的日志。"
    ),
    "had an empty input": "的输入为空",
    "Check the input's column, and drop blank rows before the run.": "请检查输入列，并在运行前去掉空行。",
    "{} is null in {} of the values.": "{} 在 {} 的结果中为空。",
    "If the inputs do hold it, describe it better. If they do not, remove it.": (
        "如果输入中确实有这项内容，请把描述写清楚；如果没有，请删除这个字段。"
    ),
    "{:,} of {:,} requests met a rate limit.": "{1:,} 次请求中，有 {0:,} 次遇到限流。",
    "Send more slowly, by --concurrency or --requests-per-minute.": (
        "请用 --concurrency 或 --requests-per-minute 放慢发送速度。"
    ),
    "got answers on which the models differed": "的回答在模型间不一致",
    "Review them. If one model is mostly the wrong one, replace it, or describe the disputed fields.": (
        "请复核这些行。如果多是同一个模型出错，请换掉它，或为有分歧的字段补充说明。"
    ),
    "got an answer that was too doubtful": "的回答把握不足",
    "Add a stronger model to the list, or calibrate on more labelled rows.": (
        "请在模型列表中加入更强的模型，或用更多标注行重新校准。"
    ),
    "got a list that left out or mixed up rows of the input": "的列表遗漏或混淆了输入中的行",
    "Read them in parts with --split, or use a stronger model.": "请用 --split 分段读取，或换用更强的模型。",
    "{:,} of {:,} checked rows were wrong ({}), by {}.": "有 {:,} 行出错，共核对 {:,} 行（{}），依据：{}。",
    "Read the wrong rows, and describe the fields that they miss. Then try examples (--learn), a stronger "
    "model, or surefit calibrate to hold back the doubtful rows.": (
        "请查看出错的行，并为出错的字段补充说明。之后可以加入示例（--learn）、换用更强的模型，"
        "或用 surefit calibrate 拦下把握不足的行。"
    ),
    "The audit has no verdict on {}.": "抽查中有 {}还没有结论。",
    "Review those that wait, and reopen those that were dismissed. Another sample queues any others.": (
        "请复核等待中的行，并重新打开被搁置的行。其余的行会在再次抽样时进入队列。"
    ),
    "The run has no rows.": "本次运行没有任何行。",
    "Check that the input is the one you meant.": "请确认输入是否正确。",
    "Every row had a correction, so the model was not asked.": "每一行都已有更正，因此没有询问模型。",
    "To measure it on these rows, run with --expected COLUMN.": "如需在这些行上评估模型，请加上 --expected 列名。",
    "{} of the rows fell back.": "{} 的行进入了兜底。",
    "Read their problems. Allow more retries, or add a stronger model.": (
        "请查看这些行的问题。可以增加重试次数，或加入更强的模型。"
    ),
    "{} had a file that was not read in full.": "{}的文件没有被完整读取。",
    "If those parts matter, give them as inputs of their own.": "如果这些内容重要，请把它们单独作为输入。",
    "The queue holds {} of this run.": "本次运行有 {}等待复核。",
    "See them with: surefit review list": "查看方法：surefit review list",
}
