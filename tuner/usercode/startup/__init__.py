"""A folder that is put on a program's PYTHONPATH, and so holds nothing but `sitecustomize`."""
