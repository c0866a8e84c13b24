"""What a local model may write: grammars, branches and the logit bias."""
