"""One module for each command or small family of them; `cli.main` finds them all."""
