"""Free rules that find checks that cannot fail, dead weight and holes."""
