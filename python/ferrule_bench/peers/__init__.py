"""Other engines, as references and as rivals. Each runs in a process of its own."""
