"""`python -m shrinkage` is the command line."""

from shrinkage.cli import main

raise SystemExit(main())
