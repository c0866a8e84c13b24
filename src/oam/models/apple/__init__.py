"""Apple's on-device model, through `apple-fm-sdk`."""
