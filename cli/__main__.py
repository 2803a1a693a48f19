from framefit.cli.main import main

main()
