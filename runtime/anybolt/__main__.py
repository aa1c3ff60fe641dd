from anybolt.cli import main

main()
