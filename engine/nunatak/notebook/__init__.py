"""What the IPython magics need: showing results and progress, variables, and completion."""
