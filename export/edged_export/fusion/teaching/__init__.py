"""What fusion learns from defects and from reviewed false rejects. It works on top of the rule's map."""
