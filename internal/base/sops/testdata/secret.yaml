apiVersion: v1
kind: Secret
metadata:
    name: login
stringData:
    password: ENC[AES256_GCM,data:oGS0iG/GQALJ38xxzWa/ow==,iv:tqrmcyf4alfeBFb6t0jPj2jjemMJ/AQcc3k8uuKPAro=,tag:o3rSXyBWaeYP+XCbr1+sZg==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSA1aXg3RVM3T0Zpcjhrbkp4
            ekh6OHo3K0kxUXVpQ2ZLQ0N3NWNiV25VMzNJCm9MQVZDeHpHQmdWSHBlWWYvV1Y1
            QnNCazRqNmlXdXZGbFlncXlaMzVMWnMKLS0tIFIzV3N0ZzJIRDV1enBMUXd3NnlD
            UUVjTWVwSll0cUFaeUNUeFVtdC9LL3MKCzXxDEQKAHEgbvimmfA7H5KfgI5P7zbk
            sccaIjaV9MZXEz+cg4vp8dOEf5qkHJIl4WE5XHLJTqgHyrVsZbp5mw==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1n9n55dvn7vfkrfa8jsxjt5fc4gpj0t4ddqxwuc4vx6k8denqa3yq83dyk3
    encrypted_regex: ^(data|stringData)$
    lastmodified: "2026-12-30T04:51:55Z"
    mac: ENC[AES256_GCM,data:ozLBuGE3PCyP19EbjXhrRT+b3xmrEPrRafejpz0K2HKpr0ZhizvxS4aQJex14WY9LrJ6CRHjupXG94I3SKHyUtqvXYe/Bkqj2Q166Dcewr7w5lxBiYipCfKgYzWZjJaOXUrX55A646DOgIpqm9R+ueZHdml7y6BNvqEZRytZbPk=,iv:2LgknzSpTHptSKvlLUs1FzhOvFEfa/xBFWxtE03a0Jg=,tag:Gq922VQZuTKH4/QBvzNduw==,type:str]
    version: 3.13.1
