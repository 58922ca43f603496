"""Plain data that both the text reports and the widgets show. It needs no terminal library."""
