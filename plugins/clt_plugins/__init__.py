"""The built-in methods. They use only `clt.api`, as any third party's plugin would."""
