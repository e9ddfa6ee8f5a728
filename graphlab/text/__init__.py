"""The one-op-a-line text form of a program. docs/text-form.md describes it."""
