from tallyvec.cli.main import main

main()
