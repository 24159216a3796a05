"""What people do with a trained model: items, erasure, lists in files, outside audits."""
