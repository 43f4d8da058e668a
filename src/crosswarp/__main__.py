from crosswarp.cli import main

main()
