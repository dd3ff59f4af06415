"""Where the work runs, and the bars that show how far it is."""
