"""From a graph to a method's input: node order, masks and scaling."""
