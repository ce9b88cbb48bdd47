"""Every connection that leaves for an agent: address checks, the proxy, and credentials."""
