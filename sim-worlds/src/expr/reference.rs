//! A plain evaluator that walks the tree for one agent, to which a test holds the programs.
