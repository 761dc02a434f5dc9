token: planted-token
