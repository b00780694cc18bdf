"""The subcommands of `twinsr` that belong to no single stage."""
