"""TC-MAF: inspection from good parts alone, in colour and geometry. docs/methods.md describes it."""
