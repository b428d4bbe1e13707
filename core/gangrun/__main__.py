from gangrun.cli.main import main

main()
