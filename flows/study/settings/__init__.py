"""What a study file may say. The manual's reference is generated from these classes."""
