from stablemean._cli import main

main()
