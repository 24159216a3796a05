from fairsid.cli.app import main

main()
