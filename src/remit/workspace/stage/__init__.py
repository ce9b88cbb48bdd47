"""The stage: where commands write freely, and from where the allowed changes are applied."""
