from cvdist.cli import main

main()
