from tpuhal_cli import main

main()
