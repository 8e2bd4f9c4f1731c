from evalledger.cli import program

program()
