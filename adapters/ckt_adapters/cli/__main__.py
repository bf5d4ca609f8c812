import sys

from ckt_adapters.cli import main

sys.exit(main())
