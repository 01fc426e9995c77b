"""What a valid memory is. The contract's `Memory` message is the model itself."""
