from evalledger.cli import main

main(prog_name="evalledger")
