"""Each provider API that the gateway can meter, as pure functions of bytes."""
