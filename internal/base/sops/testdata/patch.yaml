apiVersion: ENC[AES256_GCM,data:1Lw=,iv:m2jHQeLOj/dZCSRuYkAvlcGdPLo2Rfv8abcVMj2Eefg=,tag:dGinHa1msHI8HGCpjBvl3w==,type:str]
kind: ENC[AES256_GCM,data:36H+4ItVf9Ox,iv:Y/CX56bA+0/bEvCiYne5JMIhzDULU9tTNaysJUrg9Vo=,tag:0A//YJBrt28r4+pnRsmZ+g==,type:str]
metadata:
    name: ENC[AES256_GCM,data:OyNDkA==,iv:0cyTNKbl/fAqwkXOJHAPZS+0nJNMNC3TkqpV1EveTjA=,tag:Jlie3LR3b6LRkDhdM+PAfA==,type:str]
data:
    token: ENC[AES256_GCM,data:okcCTf0pI4ZDMZ14TA==,iv:dk1ppE0c7RT+zfXT6TVy4CRzvNScbDEXnGd9K/axg+4=,tag:C8NdxMLTNZQlHFCM+ktIFA==,type:str]
sops:
    age:
        - enc: |
            -----BEGIN AGE ENCRYPTED FILE-----
            YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBldVY2KzlidjZwQWtnZFli
            NTdMaGU1SzF2K3UzWE02VGxFNkV0TSs4TGhRCkpMRnJXeWZETmRsWk1kK09RaEJp
            UDA4ZHhIU3VUaWxObmMwUWsrVFpmV2sKLS0tIG5JZVhWYVdkTFhHYUM1ODczcHRB
            cFlxMzlZUUcwMEhFaW5VNXgyeFdjV2sKpF4qwn/6kowx0CkzVWlU/Wen/R556LH4
            U9Z0J8v4+pgTki8O/RreliI9/gTlKZQdQtYjDwxRnhKka92YL4tzMQ==
            -----END AGE ENCRYPTED FILE-----
          recipient: age1n9n55dvn7vfkrfa8jsxjt5fc4gpj0t4ddqxwuc4vx6k8denqa3yq83dyk3
    lastmodified: "2026-12-30T04:51:55Z"
    mac: ENC[AES256_GCM,data:65sArf8tUe566jbA8jLPeiNFLEWJen6Hc7+z1qh7BGSz1x6c4IU6GqddHgu6O0MCET9jtv5eysSA/OBFlZmEHIQ0Owcy62PCFLiy1XyBrLLHekXgXwyQrANP+vKRg+gFEH4xy1GS1tJXFnh+Jgcwo3TqrmQKgWAdjUt+JjTQCNE=,iv:CuFMaOcI/9DtyYh7AocBmOmSf2m7/Y12/Hl6oGmzRxw=,tag:e+UH05c61+T9mGryFfwfNA==,type:str]
    unencrypted_suffix: _unencrypted
    version: 3.13.1
