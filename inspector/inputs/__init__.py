"""From what the user gives with -i to the feeds that a model runs on. A new input type goes in sources.py."""
