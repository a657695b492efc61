"""The steps that commands share: from options to an encoder, and from it to files."""
