from oam.cli.main import main

main()
