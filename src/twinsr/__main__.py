"""`python -m twinsr`, which torchrun needs: torchrun -m twinsr train ..."""

from twinsr.cli import main

if __name__ == "__main__":
    main()
