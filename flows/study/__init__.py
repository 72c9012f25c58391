"""What a study file may say, and what it means once its words, texts and commits are known."""
