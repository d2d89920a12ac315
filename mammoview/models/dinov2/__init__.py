"""The shipped models: DINOv2-small with an adapter tuned on CBIS-DDSM. See docs/model.md."""
