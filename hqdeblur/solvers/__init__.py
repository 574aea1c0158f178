"""One file a method. Each has a pure `solve(params, canvas) -> Solution`."""
