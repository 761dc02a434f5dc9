# the database
user: admin
mode: "on"
hosts:
    # the first
    - a.test
