from surefit.cli import main

main()
