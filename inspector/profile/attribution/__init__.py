"""From the names that an engine gives its nodes to the ops of the file. What cannot be known stays unattributed."""
