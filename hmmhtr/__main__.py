from hmmhtr.cli import main

main()
