"""What several steps read: behaviour, references, the consensus and the texts' labels."""
