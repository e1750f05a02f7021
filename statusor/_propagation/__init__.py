"""Early returns, the signal that carries them, and the recompiler that avoids it."""
