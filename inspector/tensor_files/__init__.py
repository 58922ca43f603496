"""Reading files of tensors, for inputs and for references alike: NumPy, safetensors, text and dump folders."""
