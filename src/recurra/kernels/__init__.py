"""From plans and fixed loops to machine code: the IR layer, matrix product, vector maths and thread pool."""
