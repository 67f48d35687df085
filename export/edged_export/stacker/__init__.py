"""The supervised scattering and PCA stacker. docs/methods.md describes it."""
